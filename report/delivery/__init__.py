"""Getting reports to people: the output folder or bucket, links to it, and email."""
