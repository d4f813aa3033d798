import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Joins orders with their customers' regions, and sums them by region and minute.
 *
 * <p>Arguments: the topics of customers, orders and totals, and then Streams settings as key=value.
 */
public final class Revenue {
    private Revenue() {}

    public static void main(String[] arguments) {
        Properties settings = new Properties();
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        for (int index = 3; index < arguments.length; index++) {
            String[] setting = arguments[index].split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        run(new KafkaStreams(topology(arguments[0], arguments[1], arguments[2]), settings));
    }

    /** A customer is "name: region", an order "customer amount", and a total "region window: count sum". */
    private static Topology topology(String customers, String orders, String totals) {
        StreamsBuilder builder = new StreamsBuilder();
        KTable<String, String> regions = builder.table(customers, Materialized.as("regions"));
        builder.<String, String>stream(orders)
                .map((key, order) -> KeyValue.pair(order.split(" ")[0], order.split(" ")[1]))
                .repartition(Repartitioned.as("by-customer"))
                .join(regions, (amount, region) -> KeyValue.pair(region, amount))
                .map((customer, regionAndAmount) -> regionAndAmount)
                .groupByKey(Grouped.as("by-region"))
                .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofHours(1)))
                .aggregate(() -> "0 0", (region, amount, total) -> add(total, amount), Materialized.as("totals"))
                .toStream((windowed, total) -> windowed.key() + " " + windowed.window().start())
                .to(totals);
        return builder.build();
    }

    private static String add(String total, String amount) {
        String[] countAndSum = total.split(" ");
        return (Long.parseLong(countAndSum[0]) + 1) + " " + (Long.parseLong(countAndSum[1]) + Long.parseLong(amount));
    }

    private static void run(KafkaStreams streams) {
        streams.setGlobalStateRestoreListener(new RestoreReport());
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static final class RestoreReport implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition changelog, String store, long start, long end) {}

        @Override
        public void onBatchRestored(TopicPartition changelog, String store, long end, long records) {}

        @Override
        public void onRestoreEnd(TopicPartition changelog, String store, long records) {
            System.out.println("restored " + store + " " + records);
        }
    }
}
