"""The kinds of answer: how each is asked for, read and compared."""
