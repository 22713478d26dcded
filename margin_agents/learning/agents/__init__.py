"""What is known of each agent: its trust, its accuracy, and whether that has changed."""
