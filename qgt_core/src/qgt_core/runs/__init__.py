"""What a job leaves on disk and takes from the machine: outputs, checkpoints, resources."""
