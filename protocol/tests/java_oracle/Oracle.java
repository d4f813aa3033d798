import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.Set;
import java.util.StringJoiner;
import java.util.UUID;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.message.ApiMessageType.ListenerType;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.MessageUtil;
import org.apache.kafka.common.record.internal.MemoryRecords;

/** Answers each line of its input with one line, using Kafka's own classes. Values print as Rust's Debug would. */
public class Oracle {
    private static final HexFormat HEX = HexFormat.of();
    private static final Set<String> BOOKKEEPING = Set.of("_unknownTaggedFields", "next", "prev");

    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            System.out.println(answer(line.split(" ", -1)));
        }
    }

    private static String answer(String[] words) throws Exception {
        return switch (words[0]) {
            case "errors" -> errors();
            case "keys" -> keys();
            case "versions" -> versions(create(words[1], words[1]));
            case "default" -> show(create(words[1], words[2]));
            case "read", "rewrite" -> read(words[0], create(words[1], words[1]), Short.parseShort(words[2]), words[3]);
            default -> throw new IllegalArgumentException(words[0]);
        };
    }

    private static String errors() {
        var all = new StringJoiner(",");
        for (Errors error : Errors.values()) {
            all.add(error.code() + " " + error.name());
        }
        return all.toString();
    }

    private static String keys() {
        var all = new StringJoiner(",");
        for (ApiKeys key : ApiKeys.values()) {
            var versions = new StringJoiner(" ", "[", "]");
            for (short version = key.oldestVersion(); version <= key.latestVersion(false); version++) {
                versions.add(version + (key.requestHeaderVersion(version) == 2 ? "f" : ""));
            }
            all.add(key.id + " " + key.name + " " + versions + " " + key.inScope(ListenerType.BROKER));
        }
        return all.toString();
    }

    private static String versions(Message message) {
        return message.lowestSupportedVersion() + " " + message.highestSupportedVersion();
    }

    private static Message create(String message, String struct) throws Exception {
        String coordinator = message.startsWith("TransactionLog") ? "transaction" : "group";
        String name = message.endsWith("Key") || message.endsWith("Value")
            ? "org.apache.kafka.coordinator." + coordinator + ".generated." + message
            : "org.apache.kafka.common.message." + message + (message.matches(".*(Request|Response)") ? "Data" : "");
        Class<?> type = Class.forName(struct.equals(message) ? name : name + "$" + struct);
        return (Message) type.getConstructor().newInstance();
    }

    /** The number of bytes left over and the message, or the message written again. */
    private static String read(String command, Message message, short version, String hex) throws Exception {
        var input = new ByteBufferAccessor(ByteBuffer.wrap(HEX.parseHex(hex)));
        try {
            message.read(input, version);
        } catch (RuntimeException e) {
            return "refused " + e.toString().replace('\n', ' ');
        }
        return command.equals("read")
            ? input.remaining() + " " + show(message)
            : HEX.formatHex(MessageUtil.byteBufferToArray(MessageUtil.toByteBufferAccessor(message, version).buffer()));
    }

    private static String show(Object value) throws Exception {
        return switch (value) {
            case null -> "None";
            case String text -> quote(text);
            case byte[] bytes -> "b\"" + HEX.withPrefix("\\x").formatHex(bytes) + "\"";
            case ByteBuffer bytes -> show(MessageUtil.byteBufferToArray(bytes));
            case MemoryRecords records -> show(records.buffer());
            case Uuid id -> new UUID(id.getMostSignificantBits(), id.getLeastSignificantBits()).toString();
            case Iterable<?> elements -> list(elements);
            case Message struct -> fields(struct);
            default -> value.toString();
        };
    }

    private static String quote(String text) {
        var quoted = new StringBuilder("\"");
        text.codePoints().forEach(point -> quoted.append("\\u{").append(Integer.toHexString(point)).append('}'));
        return quoted + "\"";
    }

    private static String list(Iterable<?> elements) throws Exception {
        var list = new StringJoiner(", ", "[", "]");
        for (Object element : elements) {
            list.add(show(element));
        }
        return list.toString();
    }

    // By reflection: Kafka's JSON converters leave out the fields that a version lacks, whose defaults matter too.
    private static String fields(Message struct) throws Exception {
        var fields = new StringJoiner(", ", "{", "}");
        for (Field field : struct.getClass().getDeclaredFields()) {
            if (!Modifier.isStatic(field.getModifiers()) && !BOOKKEEPING.contains(field.getName())) {
                field.setAccessible(true);
                fields.add(field.getName() + ": " + show(field.get(struct)));
            }
        }
        return fields.toString();
    }
}
