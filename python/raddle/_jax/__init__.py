"""The JAX front end: from a traced function, through linalg, to a call."""
