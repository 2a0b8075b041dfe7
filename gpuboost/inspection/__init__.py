"""What a model has learned: its nodes in words, importances, dumps and candidate splits."""
