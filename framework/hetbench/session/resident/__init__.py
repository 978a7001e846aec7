"""The parent's side of a plugin with `arrays`, whose inputs the workers make themselves."""
