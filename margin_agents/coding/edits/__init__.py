"""From a reply to the files as they would be after it. Nothing here writes."""
