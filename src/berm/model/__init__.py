"""Plain data and the protocols between layers: addresses, declarations, schemas, state, plans and events."""
