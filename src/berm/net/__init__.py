"""The one HTTP client of the backends, the key services and installation: connections, proxies, TLS and retries."""
