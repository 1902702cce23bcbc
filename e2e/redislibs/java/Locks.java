import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.provider.redis.spring.RedisLockProvider;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/** Uses ShedLock as programs_test.go tells it to. */
final class Locks {
    private final Map<String, SimpleLock> locks = new HashMap<>();
    private final LockProvider provider;

    private Locks(LockProvider provider) {
        this.provider = provider;
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        var server = new RedisStandaloneConfiguration(args[2], Integer.parseInt(args[3]));
        var user = new Locks(new RedisLockProvider.Builder(connect(args[0], server))
                .safeUpdate(args[1].equals("safe"))
                .build());
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ");
            try {
                boolean done = user.perform(words[0], words[1], Duration.ofMillis(Long.parseLong(words[2])));
                System.out.println(done ? "yes" : "no");
            } catch (RuntimeException error) {
                System.out.println((error + ": " + error.getCause()).replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    private static RedisConnectionFactory connect(String client, RedisStandaloneConfiguration server) {
        if (client.equals("jedis")) {
            var jedis = new JedisConnectionFactory(server);
            jedis.afterPropertiesSet();
            return jedis;
        }
        var lettuce = new LettuceConnectionFactory(server);
        lettuce.afterPropertiesSet();
        return lettuce;
    }

    private boolean perform(String operation, String name, Duration ttl) throws InterruptedException {
        switch (operation) {
            case "try":
                return keep(name, provider.lock(new LockConfiguration(Instant.now(), name, ttl, Duration.ZERO)));
            case "wait": // ShedLock never waits: a task that finds the lock taken tries again at its next turn.
                while (!perform("try", name, ttl)) {
                    Thread.sleep(50);
                }
                return true;
            case "extend":
                return keep(name, locks.get(name).extend(ttl, Duration.ZERO));
            default:
                locks.remove(name).unlock();
                return true;
        }
    }

    private boolean keep(String name, Optional<SimpleLock> lock) {
        lock.ifPresent(held -> locks.put(name, held));
        return lock.isPresent();
    }
}
