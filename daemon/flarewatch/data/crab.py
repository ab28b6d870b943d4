"""The Crab unit: the power law that H.E.S.S. measured (Aharonian et al. 2006, A&A 457, 899)."""

CRAB_FLUX = 2.26e-11  # cm-2 s-1 above 1 TeV
CRAB_INDEX = 2.63
