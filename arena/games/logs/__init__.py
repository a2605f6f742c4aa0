"""Games that people have recorded, as JSON lines: `files` finds the records, and `records` says what each means."""
