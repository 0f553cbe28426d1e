"""What a long run has done so far: its steps, its cursors, its sleeps and its children."""
