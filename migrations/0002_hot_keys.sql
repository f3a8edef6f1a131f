-- A list for a back office to write to. A group reads it with:
--
--   lists:
--     - sql:
--         origin: shop
--         query: >
--           SELECT item_id FROM hot_keys WHERE group_name = 'product'
--           AND (starts_at IS NULL OR starts_at <= CURRENT_TIMESTAMP)
--           AND (ends_at IS NULL OR ends_at > CURRENT_TIMESTAMP)
CREATE TABLE hot_keys (
    group_name VARCHAR(100) NOT NULL,
    -- Text, so that 007 and 19-digit ids stay as they are.
    item_id    VARCHAR(256) NOT NULL,
    starts_at  TIMESTAMP NULL,
    ends_at    TIMESTAMP NULL,
    note       VARCHAR(500),
    PRIMARY KEY (group_name, item_id)
);

INSERT INTO hot_keys (group_name, item_id, note) VALUES ('product', '100004', 'On the home page');
