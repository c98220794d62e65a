"""HTML pages, for reports and notebooks. They need the extra `report`."""
