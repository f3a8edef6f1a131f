-- The sample shop of `keepwarm demo`. It runs on SQLite, PostgreSQL and MySQL.
-- keepwarm itself owns no tables.
CREATE TABLE products (
    id    BIGINT PRIMARY KEY,
    name  VARCHAR(200) NOT NULL,
    price DECIMAL(10, 2) NOT NULL
);

INSERT INTO products (id, name, price) VALUES
    (100001, 'Kettle', 19.95),
    (100002, 'Toaster', 34.99),
    (100003, 'Rice cooker', 59.49),
    (100004, 'Teapot', 12.75),
    (100005, 'Blender', 44.25),
    (100006, 'Coffee grinder', 27.45),
    (100007, 'Wok', 31.95),
    (100008, 'Bread knife', 9.99),
    (100009, 'Egg timer', 3.25);
