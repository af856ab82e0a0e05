"""The service: routes, storage, jobs, file reading, reports and the command line."""
