from django.core.cache import cache
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from .models import Product


def product(request, pk):
    missed = []

    def load():
        missed.append(pk)
        return get_object_or_404(Product, pk=pk)

    return JsonResponse({"price": cache.get_or_set(f"product:{pk}", load).price, "missed": bool(missed)})


def stock(request, pk):
    """A cached page that is built from a counter, which lives only in Redis."""
    page = cache.get_or_set(f"stock-page:{pk}", lambda: f"{cache.get(f'stock:{pk}')} left")
    return JsonResponse({"page": page})


urlpatterns = [path("products/<int:pk>", product), path("stock/<int:pk>", stock)]
