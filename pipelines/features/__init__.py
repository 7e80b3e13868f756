"""Which features a domain has (`choice`), and the `features` table (`build`)."""
