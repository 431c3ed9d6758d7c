"""What came in: each source's rows, staged once for a wave, and the gate on their content."""
