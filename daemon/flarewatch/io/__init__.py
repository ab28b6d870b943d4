"""Files in and out: readers, stored baselines and exports."""
