"""The `forecasts` table (`build`), and the `warnings` that come of it."""
