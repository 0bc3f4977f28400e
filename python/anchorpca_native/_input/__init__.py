"""Input validation. Only this package depends on which library a container comes from."""
