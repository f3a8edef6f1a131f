import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.MapperFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigDecimal;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Date;
import java.util.Map;

/**
 * Reads a product from Redis with Jackson at its strictest, and has never heard of keepwarm.
 *
 * <p>Arguments: the Redis port, a number of seconds, and a key. It prints the product and its misses as JSON.
 */
public final class Catalog {
    /** What the cache holds. */
    public record Product(long id, String name, BigDecimal price, boolean onSale, Date updatedAt) {}

    private Catalog() {}

    public static void main(String[] args) throws IOException, InterruptedException {
        ObjectMapper mapper = JsonMapper.builder()
                .enable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
                .enable(DeserializationFeature.FAIL_ON_MISSING_CREATOR_PROPERTIES)
                .enable(DeserializationFeature.FAIL_ON_NULL_FOR_PRIMITIVES)
                .enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
                .disable(MapperFeature.ALLOW_COERCION_OF_SCALARS)
                .build();
        long end = System.nanoTime() + Long.parseLong(args[1]) * 1_000_000_000L;
        int misses = 0;
        Product last = null;
        try (Socket redis = new Socket("127.0.0.1", Integer.parseInt(args[0]))) {
            InputStream replies = new BufferedInputStream(redis.getInputStream());
            do {
                redis.getOutputStream().write(("GET " + args[2] + "\r\n").getBytes(StandardCharsets.UTF_8));
                int length = readLength(replies);
                if (length < 0) {
                    misses++;
                } else {
                    last = mapper.readValue(replies.readNBytes(length + 2), Product.class);
                }
                Thread.sleep(10);
            } while (System.nanoTime() < end);
        }
        System.out.writeBytes(mapper.writeValueAsBytes(Map.of("misses", misses, "product", mapper.writeValueAsString(last))));
        System.out.flush();
    }

    private static int readLength(InputStream replies) throws IOException {
        StringBuilder line = new StringBuilder();
        for (int next = replies.read(); next != '\n' && next >= 0; next = replies.read()) {
            line.append((char) next);
        }
        return Integer.parseInt(line.substring(1).trim());
    }
}
