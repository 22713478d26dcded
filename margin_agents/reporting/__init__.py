"""Status, periods, alerts and explanations, for the command line and the page alike."""
