"""From users' views to the stored data set: scaling, joining, and adding rows."""
