"""What the commands other than the daemon do: replay, train, unfold and demo."""
