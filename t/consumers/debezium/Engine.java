import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;

/** Runs Debezium's embedded engine, and prints each event on a line. */
public final class Engine {
  private Engine() {}

  /**
   * Takes the name of a file of properties. Stops the engine at the end of the input, and exits
   * with 1 if the engine fails.
   */
  public static void main(String[] arguments) throws IOException {
    Properties properties = new Properties();

    try (InputStream file = Files.newInputStream(Path.of(arguments[0]))) {
      properties.load(file);
    }
    try (DebeziumEngine<ChangeEvent<String, String>> engine =
        DebeziumEngine.create(Json.class)
            .using(properties)
            .using(Engine::finished)
            .notifying(Engine::print)
            .build()) {
      new Thread(engine).start();
      System.in.readAllBytes();
    }
  }

  /** A delete is followed by an event with no value, which is meant for Kafka. */
  private static void print(ChangeEvent<String, String> event) {
    if (event.value() != null) {
      System.out.println(event.value());
    }
  }

  private static void finished(boolean success, String message, Throwable error) {
    if (success) {
      return;
    }
    System.err.println(message);
    if (error != null) {
      error.printStackTrace();
    }
    System.exit(1);
  }
}
