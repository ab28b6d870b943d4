"""The made-up alert that `test-alert` sends."""

from flarewatch.data.records import Alert, BaselineRecord, iso_time


def example_alert(now: float) -> Alert:
    """It has no position, so that no telescope can be pointed by mistake."""
    episode = f"test-{now:.3f}"
    return Alert(
        id=f"{episode}-1",
        episode=episode,
        type="initial",
        telescope="Flarewatch",
        target="Test source",
        time=iso_time(now),
        onset=iso_time(now - 90),
        triggers=["likelihood"],
        reason="someone ran `flarewatch test-alert`; all numbers are made up",
        false_alarms_per_year=0.02,
        significance=11.4,
        significance_over_baseline=8.3,
        n_on=50,
        n_off=22,
        excess=45.6,
        livetime=90.0,
        flux=5.65e-11,
        flux_error=1.1e-11,
        flux_crab=2.5,
        baseline_multiple=5.65,
        index=2.2,
        index_change=-0.5,
        index_change_error=0.2,
        spectrum=None,
        emd=None,
        ks=None,
        emd_p=None,
        ks_p=None,
        ra=None,
        dec=None,
        baseline=BaselineRecord(origin="configured", flux=1e-11, index=2.7, rate=0.09),
        background_proof=True,
        quality=[],
    )
