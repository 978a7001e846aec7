"""The devices that variants run on. Each records the transfers and kernels that it runs."""
