"""`run --margins`: how near a healthy run came to each static finding."""
