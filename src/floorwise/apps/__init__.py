"""The command line, the nightly job, the server, the demo and the simulators."""
