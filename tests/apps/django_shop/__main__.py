"""A Django shop that caches model instances, and has never heard of keepwarm.

    python -m django_shop PORT REDIS_URL SQLITE_FILE TTL_SECONDS
"""

import sys

import django
from django.conf import settings
from django.core.management import call_command

port, redis_url, database, ttl = sys.argv[1:]
settings.configure(
    INSTALLED_APPS=["django_shop"],
    ROOT_URLCONF="django_shop.urls",
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}},
    CACHES={
        "default": {
            "BACKEND": "django.core.cache.backends.redis.RedisCache",
            "LOCATION": redis_url,
            "TIMEOUT": int(ttl),
        }
    },
)
django.setup()
call_command("runserver", f"127.0.0.1:{port}", use_reloader=False, skip_checks=True)
