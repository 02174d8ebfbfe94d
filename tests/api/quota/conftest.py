from tests.support.quota import module_site, site

__all__ = ["module_site", "site"]
