"""What a scope learns from outcomes, and how it decides with that. Nothing here does I/O."""
