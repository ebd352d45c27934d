//! A rolling update mixes releases, so the messages of protocol 1 stay as they are.

use rdmapulse::daemon::control::message::Message;
use serde_json::Value;

fn messages() -> impl Iterator<Item = Value> {
    include_str!("protocol-1.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

/// Whether all that `old` has is in `new`, which may have more fields.
fn contains(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|it| contains(it, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| contains(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn each_message_of_the_last_release_is_read_and_written_as_it_was() {
    for old in messages() {
        let message: Message = serde_json::from_value(old.clone()).unwrap_or_else(|error| panic!("{old}: {error}"));
        assert!(contains(&serde_json::to_value(message).unwrap(), &old), "{old}");
    }
}

#[test]
fn a_field_of_a_later_release_is_passed_over() {
    let mut widened = 0;
    for mut message in messages().filter(|message| message.get("bye").is_none()) {
        let Some(Value::Object(fields)) = message.as_object_mut().and_then(|it| it.values_mut().next()) else {
            continue;
        };
        fields.insert("later".into(), [1, 2].into());
        assert!(serde_json::from_value::<Message>(message).is_ok());
        widened += 1;
    }
    assert_eq!(widened, 9);
}
