"""From regions to SAM. This runs on the host's cores, whichever variant found the regions."""
