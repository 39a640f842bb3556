"""Programs: what their manifests say, and what that means for one set of inputs."""
