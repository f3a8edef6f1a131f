from django.db import models


class Product(models.Model):
    price = models.IntegerField()

    class Meta:
        db_table = "products"
