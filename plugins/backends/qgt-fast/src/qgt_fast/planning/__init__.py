"""Which method runs which program, and how their parts are joined."""
