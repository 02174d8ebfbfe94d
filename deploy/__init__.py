"""Keeps the Helm chart and the plain manifests in step with the code. It is not part of the wheel."""
