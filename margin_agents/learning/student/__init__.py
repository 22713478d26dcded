"""What a scope learns of a labelling task itself, from its latest verified labels."""
