"""What the kernels need of the machine: vector instructions, threads and reusable memory."""
