# Add with a second -f, to train on the host's NVIDIA GPU.
services:
  code:
    image: kpiwatch:0.1.0-cuda
    pull_policy: build
    build:
      context: ..
      dockerfile: infra/Dockerfile
      args: {TORCH_INDEX: "https://pypi.org/simple"}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
