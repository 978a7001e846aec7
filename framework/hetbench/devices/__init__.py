"""The devices that variants run on, which record what is done with them."""
