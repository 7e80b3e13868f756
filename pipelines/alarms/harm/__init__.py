"""The `harm` table (`build`), and the alarms that come of it in a domain whose KPIs have roles."""
