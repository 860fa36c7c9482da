//! Starts the services in one process and schedules their background work.
