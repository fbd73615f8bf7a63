"""What a run or an evaluation found, as a terminal summary and an HTML page."""
