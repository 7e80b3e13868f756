"""`kpiwatch.yaml`: what it may hold (`schema`, `source`) and how it is read (`load`)."""
