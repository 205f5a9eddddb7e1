"""What is to be learned: target columns, and the tables that supply them."""
