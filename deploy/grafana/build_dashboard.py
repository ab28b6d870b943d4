"""Writes dashboards/flarewatch.json. Run it after any change here."""

from pathlib import Path

from grafana_foundation_sdk.builders import (
    dashboard,
    heatmap,
    prometheus,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import ValueMap, ValueMappingResult, VariableRefresh

SOURCE = DataSourceRef(type_val="prometheus", uid="flarewatch")
STREAM = 'telescope="$telescope", target="$target"'
STATES = {
    "not observing": "#6e7079",
    "learning": "blue",
    "quiet": "green",
    "flaring": "red",
    "degraded": "orange",
}


def chosen(metric, by=""):
    """The chosen stream's series, on whichever host it lives."""
    return f"max by ({by}) (flarewatch_{metric}{{{STREAM}}})"


def panel(builder, title, queries, span=12):
    builder.title(title).datasource(SOURCE).span(span).height(8)
    for ref, (legend, query) in zip("ABCDEF", queries.items(), strict=False):
        builder.with_target(prometheus.Dataquery().ref_id(ref).expr(query).legend_format(legend))
    return builder


def curves(title, unit, queries, span=12):
    return panel(timeseries.Panel().unit(unit), title, queries, span)


def states():
    numbered = list(enumerate(STATES.items()))
    each = [f'(flarewatch_stream_state{{state="{name}"}} == 1) * {i}' for i, (name, _) in numbered]
    words = {str(i): ValueMappingResult(text=name, color=color) for i, (name, color) in numbered}
    query = f"max by (telescope, target) ({' or '.join(each)})"
    timeline = statetimeline.Panel().mappings([ValueMap(options=words)])
    return panel(timeline, "State", {"{{target}} ({{telescope}})": query}, span=24)


def spectrum():
    image = heatmap.Panel().calculate(False).y_axis(heatmap.YAxisConfig().axis_label("TeV"))
    image.color(heatmap.HeatmapColorOptions().scheme("Viridis").steps(64).min(0))
    shares = {"{{tev}}": chosen("window_spectrum_ratio", by="tev")}
    return panel(image, "Spectrum: share of gamma rays per quarter decade", shares)


def variable(name, series):
    return (
        dashboard.QueryVariable(name)
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def sky_panels():
    flux, error = chosen("window_flux"), chosen("window_flux_error")
    alerts = f"sum by (type) (ceil(increase(flarewatch_alerts_total{{{STREAM}}}[1m])))"
    return [
        curves(
            "Light curve: excess rate",
            "hertz",
            {"excess": chosen("window_excess_hertz"), "baseline": chosen("window_baseline_hertz")},
        ),
        curves(
            "Light curve: flux above 1 TeV (cm-2 s-1)",
            "sci",
            {"flux": flux, "+1 sigma": f"{flux} + {error}", "-1 sigma": f"{flux} - {error}"},
        ),
        spectrum(),
        curves(
            "Distance to the previous window",
            "none",
            {"EMD (log10 E)": chosen("window_emd"), "KS": chosen("window_ks")},
        ),
        curves(
            "Evidence for a flare (nats)",
            "none",
            {
                "evidence": chosen("stream_evidence"),
                "threshold": chosen("stream_evidence_threshold"),
            },
        ),
        curves("Alerts", "none", {"{{type}}": alerts}),
    ]


def long_term_panels():
    flux, error = chosen("night_flux"), chosen("night_flux_error")
    nightly = {"flux": flux, "+1 sigma": f"{flux} + {error}", "-1 sigma": f"{flux} - {error}"}
    significance = {"significance": chosen("night_significance")}
    return [
        curves("Latest night: flux above 1 TeV (cm-2 s-1)", "sci", nightly).time_from("30d"),
        curves("Latest night: significance", "none", significance).time_from("30d"),
    ]


def field_panels():
    each = "{{target}} ({{telescope}})"
    peaks = "max by (telescope, target) (flarewatch_field_peak_significance)"
    finds = "max by (telescope, target) (flarewatch_finds_total)"
    return [
        curves(
            "Highest significance in the latest run's map, before trials", "none", {each: peaks}
        ),
        curves("Episodes that the blind search opened", "none", {each: finds}),
    ]


def health_panels():
    events = {
        "used": "sum(rate(flarewatch_events_total[1m]))",
        "{{reason}}": "sum by (reason) (rate(flarewatch_events_dropped_total[1m]))",
        "dead letters": "sum(rate(flarewatch_dead_letters_total[1m]))",
    }
    health = {
        "{{instance}}": "flarewatch_healthy",
        "{{kind}}": "max by (kind) (flarewatch_problem)",
    }
    memory = 'process_resident_memory_bytes{job="flarewatch"}'
    return [
        curves("Health and problems", "bool", health, span=6),
        curves("Lag", "s", {"{{instance}}": "flarewatch_lag_seconds"}, span=6),
        curves("Events", "hertz", events, span=6),
        curves("Memory", "bytes", {"{{instance}}": memory}, span=6),
    ]


def build():
    board = (
        dashboard.Dashboard("Flarewatch")
        .uid("flarewatch")
        .timezone("utc")
        .time("now-12h", "now")
        .refresh("10s")
        .with_variable(variable("telescope", "flarewatch_stream_state"))
        .with_variable(variable("target", 'flarewatch_stream_state{telescope="$telescope"}'))
    )
    rows = {
        "All streams": [states()],
        "$target": sky_panels(),
        "$target, night by night": long_term_panels(),
        "Field search": field_panels(),
        "Health": health_panels(),
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for each in panels:
            board.with_panel(each)
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    (Path(__file__).parent / "dashboards" / "flarewatch.json").write_text(build())
