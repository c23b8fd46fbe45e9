supply.switch_on()
try:
    for voltage in span("0 V", "5 V", "500 mV"):
        supply.set_voltage(voltage)
        now = supply.read()
        report(voltage=now.voltage, current=now.current)
finally:
    supply.switch_off()
