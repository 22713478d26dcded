"""From what people say of decisions to grades: feedback, review and undo."""
